"""Local training at a partner's site. It only dials out."""
