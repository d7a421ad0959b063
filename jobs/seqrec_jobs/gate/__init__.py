"""What a night must pass to replace the champion, however it was started."""
