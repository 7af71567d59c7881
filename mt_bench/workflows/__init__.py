"""What each command does, apart from parsing and printing. Heavy libraries are imported only once they are needed."""
