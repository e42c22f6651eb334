"""The values of `preferredNotifChannel`, and what each sends to the terminal."""

SEQUENCES = {
    "terminal_bell": "\a",
    "iterm2": "\x1b]9;Clew: {}\a",
    "iterm2_with_bell": "\x1b]9;Clew: {}\a\a",
    "ghostty": "\x1b]777;notify;Clew;{}\a",
    "kitty": "\x1b]99;;Clew: {}\x1b\\",
    "notifications_disabled": "",
}
CHANNELS = ("auto", *SEQUENCES)
