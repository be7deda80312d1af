"""Long work, of any kind.

`background` puts it on a thread, and `locks` keeps a second worker off it. `runner` works through its items side by
side. Each paid call (`calls`) passes the `budget`, and each item keeps a `journal`, from which it can go on.
"""
