"""Lets a machine prove itself: its drivers, each kernel family, and its speed."""
