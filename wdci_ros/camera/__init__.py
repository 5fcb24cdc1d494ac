"""Codecs, synchronisation and geometry, on plain data and without rclpy."""
