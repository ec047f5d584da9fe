"""CheXDet: a backbone, a BiFPN, region proposals, and class and box heads."""
