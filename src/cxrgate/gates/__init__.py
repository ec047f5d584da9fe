"""Test sets and a policy in, a verdict out. Missing, undefined or thin evidence never passes."""
