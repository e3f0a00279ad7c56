"""Text in shell scripts."""

def quoted(word):
    return "'" + word.replace("'", "'\\''") + "'"
