//! The flag of the commands that take folders of manifests.

#[derive(clap::Args)]
pub struct FolderFlags {
    /// Read the subfolders of each folder too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}
