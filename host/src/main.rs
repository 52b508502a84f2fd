fn main() -> std::process::ExitCode {
    capstan::main()
}
