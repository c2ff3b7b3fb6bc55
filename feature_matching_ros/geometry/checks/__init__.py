"""Tests of a calibration against its images, as drivers and files often get it wrong."""
