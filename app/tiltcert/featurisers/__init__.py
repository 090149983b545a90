"""Designs that are written as text: one spelling for each, and numbers for a model and for the weights.

A kind of design is a module with the functions of `notation.Notation`.
"""
