"""`idlepool doctor`: tries every sensor and limit, and says what holds."""
