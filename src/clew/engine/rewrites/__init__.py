"""When the view is rewritten, and the view that each kind of rewrite leaves. Start at `policy`."""
