"""What the readers of 3D models share."""
