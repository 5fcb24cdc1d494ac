"""The only package that imports rclpy: wiring, and no image logic."""
