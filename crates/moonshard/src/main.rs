fn main() -> std::process::ExitCode {
    moonshard::main()
}
