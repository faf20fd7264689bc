"""The watcher, which runs inside each Python process of a person's training command and reports its optimiser steps."""
