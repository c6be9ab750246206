fn main() -> std::process::ExitCode {
    loop_tick::cli::loop_main()
}
