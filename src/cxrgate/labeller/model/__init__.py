"""The joint model of Zhu et al., its training and its bundle."""
