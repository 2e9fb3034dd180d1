"""The training rows: their scaling, their tiles, and what each loss makes of the targets."""
