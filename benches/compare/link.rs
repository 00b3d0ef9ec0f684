//! The ways in which the two ranks of a race are connected.

use std::path::Path;

use crate::run_with;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Usual,
    MpiAlone,
    Tcp,
}

impl Link {
    fn variables(self) -> &'static [(&'static str, &'static str)] {
        const OFF: (&str, &str) = ("RANKTOR_SHARED_MEMORY", "off");
        match self {
            Self::Usual => &[],
            Self::MpiAlone => &[OFF],
            Self::Tcp => {
                &[OFF, ("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp"), ("OMPI_MCA_btl_tcp_if_include", "lo")]
            }
        }
    }

    pub fn run(self, program: &Path, arguments: &[&str]) -> String {
        run_with(self.variables(), true, program, arguments)
    }
}
