// Package deploy holds no code. Its tests run the files that operators install, with the real programs that read them.
package deploy
