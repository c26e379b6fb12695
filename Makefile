# README.md and CONTRIBUTING.md describe these targets. PG_CONFIG or PG_MAJOR picks the server.
export PG_CONFIG PG_MAJOR PEERS ACCEPT

.PHONY: build install demo psql test lint core regress isolation integration bench dev clean
.NOTPARALLEL:

build install demo clean:
	@scripts/$@

psql:
	@scripts/demo psql $(ARGS)

test:
	@scripts/test

lint core regress isolation integration:
	@set -f; scripts/test $@ $(T)

bench:
	@scripts/bench $(ARGS)

dev:
	@scripts/dev start
