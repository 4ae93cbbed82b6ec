// A Go program that is slow to ask for SIGHUP. Until it does, that signal kills it.
// It prints the file that its argument names: at its start, and at each SIGHUP.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func show(file string) {
	content, err := os.ReadFile(file)
	if err != nil {
		panic(err)
	}
	fmt.Printf("a=%s\n", content)
}

func main() {
	show(os.Args[1])
	time.Sleep(10 * time.Second)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	for range hangups {
		show(os.Args[1])
	}
}
