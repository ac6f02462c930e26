"""Learning from the kernel what a command writes. It observes, and is no security boundary.

The keeper runs this code without site-packages, under the top-level name `witness`. So these modules import each
other by relative names, and from the standard library only what loads quickly.
"""
