// Package dataset moves data between a store and Redis's RDB format: single values, for DUMP and RESTORE, and whole
// datasets, for import, export, SAVE and full syncs. Memory does not grow with the size of a dataset or of a value.
//
// What is written has the oldest version, from 11 up, that holds it, so that as many servers as possible load it.
package dataset
