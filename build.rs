//! Generates bindings from the server's headers for each function that the source calls through
//! `call!` or names as `raw::NAME`, so that a changed signature fails the build.

use regex::Regex;
use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HEADER: &str = "src/pg/server.h";
const CALLERS: [&str; 2] = ["src/pg", "src/entry"];

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let includes = [pg_config("--includedir-server")?, pg_config("--includedir")?];
    let mut names = BTreeSet::new();
    let pattern = Regex::new(r"(?:call!\(\s*|raw::)(\w+)")?;
    for folder in CALLERS {
        println!("cargo::rerun-if-changed={folder}");
        collect_names(Path::new(folder), &pattern, &mut names)?;
    }

    // Most edits call nothing new, and parsing the headers takes seconds.
    let inputs = format!("{includes:?} {names:?} {}", fs::read_to_string(HEADER)?);
    let stamp = out.join("inputs");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&inputs) {
        generate(&out, &includes, &names)?;
        fs::write(stamp, inputs)?;
    }
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-lib=static=inline_functions");
    Ok(())
}

fn pg_config(option: &str) -> Outcome<String> {
    let program =
        env::var("PGRX_PG_CONFIG_PATH").map_err(|_| "set PGRX_PG_CONFIG_PATH, or build with make")?;
    Ok(String::from_utf8(Command::new(program).arg(option).output()?.stdout)?.trim().to_owned())
}

fn collect_names(folder: &Path, pattern: &Regex, names: &mut BTreeSet<String>) -> Outcome<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect_names(&path, pattern, names)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            names.extend(pattern.captures_iter(&fs::read_to_string(path)?).map(|found| found[1].to_owned()));
        }
    }
    Ok(())
}

fn generate(out: &Path, includes: &[String], names: &BTreeSet<String>) -> Outcome<()> {
    let header = fs::canonicalize(HEADER)?;
    let wrappers = out.join("inline_functions.c");
    fs::write(&wrappers, "")?;
    bindgen::builder()
        .header(header.to_string_lossy())
        .clang_args(includes.iter().map(|folder| format!("-I{folder}")))
        .clang_arg("-D_GNU_SOURCE")
        .allowlist_item(names.iter().map(String::as_str).collect::<Vec<_>>().join("|"))
        .allowlist_recursively(false)
        .default_enum_style(bindgen::EnumVariation::ModuleConsts)
        .override_abi(bindgen::Abi::CUnwind, ".*")
        .wrap_static_fns(true)
        .wrap_static_fns_path(&wrappers)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
        .generate()?
        .write_to_file(out.join("bindings.rs"))?;
    cc::Build::new()
        .file(wrappers)
        .includes(includes)
        .define("_GNU_SOURCE", None)
        .flags(["-fno-strict-aliasing", "-fwrapv"])
        .warnings(false)
        .cargo_metadata(false)
        .try_compile("inline_functions")?;
    Ok(())
}
