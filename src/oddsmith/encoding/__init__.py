"""From columns to design blocks. An encoding is data: learned once, saved, and replayed."""
