# README.md and CONTRIBUTING.md describe these targets. PG_CONFIG or PG_MAJOR picks the server.
export PG_CONFIG PG_MAJOR PEERS ACCEPT FROM MINUTES

.PHONY: build install package demo psql test test-bi test-citus test-install test-upgrade
.PHONY: lint core regress isolation integration soak fuzz bench dev clean
.NOTPARALLEL:

build install package demo clean:
	@scripts/$@

psql:
	@scripts/demo psql $(ARGS)

test:
	@scripts/test

lint core regress isolation integration soak:
	@set -f; scripts/test $@ $(T)

test-citus test-upgrade:
	@scripts/test $(@:test-%=%) $(T)

test-install test-bi fuzz:
	@scripts/$@ $(T)

bench:
	@scripts/bench $(ARGS)

dev:
	@scripts/dev start
