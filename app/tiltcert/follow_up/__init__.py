"""What can be done with a certificate once it is issued, whichever kind it is."""
