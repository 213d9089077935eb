"""The calendar, time zones, and dates as text, on int64 counts of a time unit."""
