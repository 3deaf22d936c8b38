//go:build linux && apps

package main

import "testing"

func TestAppBullMQSuite(t *testing.T) { runTiny(t, names{bullMQSuite.name}, "--cairn", buildCairn(t)) }
