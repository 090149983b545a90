"""The statistics: arrays in, arrays out, no I/O. More is always better here; callers orient the data.

"The paper" is "Conformal Candidate Certification for Offline Model-Based Optimization", an anonymous manuscript.
A module that names no source is tiltcert's own, and docs/validity.md measures it.
"""
