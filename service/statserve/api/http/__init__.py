"""What every request passes through: middleware, access, bodies and problems."""
