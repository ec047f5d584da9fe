"""Files to pixels, and box geometry."""

from cxrgate.imaging.radiograph import read_radiograph

__all__ = ["read_radiograph"]
