"""Several logins at once: who is logged in, what each one's sensors see, and which agent may lend the cores."""
