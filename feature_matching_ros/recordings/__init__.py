"""Bags, KITTI folders, videos and image folders, as camera frames."""
