"""What every format shares: opening, the clock, cleaning and the size of the sensor."""
