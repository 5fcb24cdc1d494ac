"""wdci-live's training clips, generated in batches on the training device.

Images are (views, samples, channels, height, width). Each random parameter is a tensor that
broadcasts over them, and nothing branches on its value, so that a CUDA graph can replay the work.
"""
