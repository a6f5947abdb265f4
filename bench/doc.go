// Package bench measures Sluice against its peers and tests it under the
// official SDKs. It is a module of its own, so that users of Sluice do not
// inherit those dependencies.
package bench
