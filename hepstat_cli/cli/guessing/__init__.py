"""What a command line that failed was meant to be. A guess is only shown, and never run."""
