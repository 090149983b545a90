"""From a lab's own history to a surrogate, or all the way to an order. This runs on the caller's side."""
