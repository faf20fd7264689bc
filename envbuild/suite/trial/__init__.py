"""A trial: the person's training command, run until its first optimiser steps, with their files out of its reach."""
