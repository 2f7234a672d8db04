"""`handrail doctor`: finding what is wrong with a set-up."""
