"""Signed, stored results. Studies and design problems both issue them."""
