import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { installMoto } from "../../dev/dynamodb/emulator.ts";
import { installDebianPackages, onPath } from "../../dev/install.ts";
import { installMysql } from "../../dev/planetscale/install.ts";
import { installPgbouncer, installPostgres } from "../../dev/postgres/install.ts";
import { installRedis } from "../../dev/redis/server.ts";
import { installCurator, installServerAndCompiler } from "../../dev/zookeeper/install.ts";

const BUILD_ADDON = '(await import("./dev/zookeeper/install.ts")).installAddon()';

/** Installs every server before the test files start, so that they do not race to do it. */
export default async function setup() {
  installServerAndCompiler();
  // In a process of its own, so that it compiles while the rest downloads.
  const addon = promisify(execFile)(process.execPath, ["--input-type=module", "--eval", BUILD_ADDON]);
  addon.child.stderr.pipe(process.stderr);
  installRedis();
  await installMysql();
  installMoto();
  installPostgres();
  installPgbouncer();
  installCurator();
  for (const program of ["chromium", "curl", "git"]) if (!onPath(program)) installDebianPackages(program);
  await addon;
}
