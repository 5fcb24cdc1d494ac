"""Stereo video from a seed, in linear light, with exact disparity, flow, occlusion and poses."""
