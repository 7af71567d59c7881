"""Fitted models as data: frozen arrays that predict with no training code, and the file that holds them."""
