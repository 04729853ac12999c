// Package accesstest holds an operator's shipped role to what its tests show that it needs: no less, and no more.
package accesstest
