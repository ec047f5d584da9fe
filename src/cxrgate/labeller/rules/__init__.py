"""The built-in labeller: a lexicon finds mentions, and one assertion step judges them all."""
