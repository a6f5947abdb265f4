//go:build !unix

package main

// openFileLimit stands for the number of ports that Windows gives to outgoing connections.
func openFileLimit() int { return 16384 }
