//go:build !linux

package server

import "syscall"

func receiveNow(fd int, buf []byte) (int, error) { return syscall.Read(fd, buf) }

func sendNow(fd int, data []byte) (int, error) { return syscall.Write(fd, data) }
