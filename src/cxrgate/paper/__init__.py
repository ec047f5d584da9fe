"""The study of Luo et al.: its series of models, tables and figures."""
